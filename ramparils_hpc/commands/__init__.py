"""The work of the subcommands that are not a driver."""
