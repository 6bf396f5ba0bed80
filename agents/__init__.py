"""Learning algorithms: losses and updates, with no collection loop."""
