"""Jobs in processes of their own, the launcher that shares out devices, and comparison of runs."""
