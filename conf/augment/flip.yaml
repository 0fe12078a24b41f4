# Left-right flips alone, as in the COCO recipes.
flip: 0.5
