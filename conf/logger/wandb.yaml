# Weights & Biases: online when you are logged in and the server answers, otherwise offline.
mode: auto  # or offline
project: detlab
entity: null
group: null
name: null
tags: []
images: false  # also upload drawn predictions, which show your images
