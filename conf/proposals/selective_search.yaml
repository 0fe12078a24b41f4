# Segments merged by colour, texture, size and fill (Uijlings et al., 2013).
name: selective_search
count: ${oc.select:model.hints.proposals,auto}
side: 500  # a larger image is first shrunk to this
thresholds: [50, 100]  # of the first segments; higher ones are quicker, and give fewer and larger boxes
