# Points near an object's centre learn it, on the level that suits its size, as in FCOS.
name: centre
radius: 1.5  # in strides; null takes the whole box
reach: 8  # the farthest side that a level takes, in strides
