"""One module for each command. They import heavy libraries inside the command, so that help is quick."""
