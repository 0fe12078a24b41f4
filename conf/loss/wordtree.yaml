# A softmax over each group of siblings in a tree of classes, as in YOLO9000.
name: wordtree
hierarchy: null  # a file: Open Images' .json, Darknet's .tree, or nested names in YAML or JSON; null is flat
