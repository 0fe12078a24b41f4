# GoogLeNet (Szegedy et al., 2015).
name: googlenet
