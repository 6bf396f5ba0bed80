"""Games of several agents: a whole game as one environment, and its agents as rows."""
