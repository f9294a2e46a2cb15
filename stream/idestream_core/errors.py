"""The errors that a user can act on."""


class UserError(Exception):
    """One line that says what was wrong, where, and what to do. The command line shows no traceback."""


class SettingError(UserError, ValueError):
    """A model, parameter or column that does not exist, or a value outside its range."""


class StateError(UserError):
    """Saved state that is corrupt, newer than this release, or made with other settings."""
