# Images as they are.
flip: 0
