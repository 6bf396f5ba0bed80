"""What all environments share: the protocol's guard, infos, row masks and seeds."""
