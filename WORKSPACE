workspace(name = "drivetrain")
