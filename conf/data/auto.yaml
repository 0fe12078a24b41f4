# Whichever format data.root holds.
format: auto
