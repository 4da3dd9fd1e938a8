"""What people run: the command line, data files, sweeps and plots."""
