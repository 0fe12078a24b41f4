# As auto, with the rate falling along half a cosine.
defaults:
  - auto
  - _self_

decay: cosine
