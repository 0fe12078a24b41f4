# AlexNet (Krizhevsky et al., 2012).
name: alexnet
