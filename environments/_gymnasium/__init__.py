"""The adapters to and from Gymnasium, with its vector environments, EnvPool and the old Gym."""
