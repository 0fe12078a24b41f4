import math

import pytest
import torch

from detlab.errors import DetlabError
from detlab.models.losses.classification import ClassTargets
from detlab.models.losses.squared_error import SquaredError
from detlab.models.losses.wordtree import WordTree
from detlab.structures import BACKGROUND

# cat, terrier, poodle, dog and car are classes; the last node is the animal.
PARENTS = [5, 3, 3, 5, -1, -1]
ODDS = torch.tensor([[[1.0, 1, 4, 3, 2, 8]]])  # P(animal) 0.8, P(dog | animal) 0.75, P(terrier | dog) 0.2


def cost(loss, logits, label):
    return loss(logits, ClassTargets(torch.tensor([[label]]), torch.ones(1, 1)))


def test_wordtree_multiplies_each_groups_softmax_along_the_path():
    logits = ODDS.log() + torch.tensor([0, 200, 200, 0, 0, 0])  # one group's level must not swamp the others
    scores = WordTree(5, False, hierarchy=PARENTS).scores(logits)
    assert scores.flatten().tolist() == pytest.approx([0.2, 0.12, 0.48, 0.6, 0.2], rel=1e-4)


def test_wordtrees_loss_for_a_dog_says_nothing_of_its_breed():
    logits = ODDS.log().requires_grad_()
    loss = cost(WordTree(5, False, hierarchy=PARENTS), logits, 3)
    loss.backward()
    assert loss.item() == pytest.approx(-math.log(0.6))
    assert logits.grad.flatten().tolist() == pytest.approx([0.25, 0, 0, -0.25, 0.2, -0.2], abs=1e-6)


def test_background_is_a_node_at_the_top_where_the_model_has_no_objectness():
    tree = WordTree(5, True, hierarchy=PARENTS)
    logits = torch.cat([ODDS, torch.tensor([[[10.0]]])], dim=2).log()
    assert cost(tree, logits, BACKGROUND).item() == pytest.approx(math.log(2))
    assert cost(tree, logits, 1).item() == pytest.approx(-math.log(0.06))
    assert cost(tree, tree.initial_bias()[None, None], BACKGROUND).item() == pytest.approx(
        -math.log(0.99), rel=1e-4
    )


def test_with_no_hierarchy_the_tree_is_one_softmax():
    assert torch.allclose(WordTree(6, False).scores(ODDS.log()), ODDS / 19)


@pytest.mark.parametrize("hierarchy", [[-1], [-1, 2], [1, 0], "tree.yaml"])
def test_what_is_no_tree_is_refused(hierarchy):
    with pytest.raises(DetlabError, match=r"loss\.hierarchy"):
        WordTree(2, False, hierarchy=hierarchy)


def test_squared_error_takes_outputs_for_probabilities():
    loss, outputs = SquaredError(2, True), torch.tensor([[[-0.1, 0.7]]])
    assert cost(loss, outputs, 1).item() == pytest.approx(0.1)
    assert cost(loss, outputs, BACKGROUND).item() == pytest.approx(0.5)
    assert loss.scores(outputs).flatten().tolist() == pytest.approx([0, 0.7])
