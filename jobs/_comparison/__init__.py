"""Runs side by side: their groups, statistics, table and plot."""
