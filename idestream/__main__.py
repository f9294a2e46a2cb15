"""`python -m idestream`."""

from idestream.cli import main

if __name__ == "__main__":
    main()
