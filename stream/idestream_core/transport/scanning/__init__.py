"""Messages that differ from the first only in their values, read into columns by compiled code.

A scanner gives the batch that the general readers would give, or None if a message does not fit.
"""
