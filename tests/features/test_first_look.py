import cv2
import numpy as np
from PIL import Image

from tests.search.stand_ins import ByColour
from wildmatch.features.first_look import FirstLook
from wildmatch.features.foreground import extent_of
from wildmatch.features.parts import Part
from wildmatch.features.patches import cells_at
from wildmatch.features.views import Foreground, Subject
from wildmatch.io.images import Animal
from wildmatch.vectors import unit

GROUND, BODY, HEAD = (20, 200, 20), (200, 40, 40), (200, 40, 160)


class DrawnToRed(ByColour):
    def tokens(self, pictures, grid):
        found = super().tokens(pictures, grid)
        return [one._replace(attention=one.patches[:, 0]) for one in found]


def looked_at(folder, body, head=None):
    """Both are boxes in a picture of 800 x 600."""
    noise = np.random.default_rng(0).integers(0, 9, (600, 800, 3))
    pixels = (GROUND + noise).astype(np.uint8)
    for box, colour in [(body, BODY), (head, HEAD)][: 1 + bool(head)]:
        cv2.rectangle(pixels, box[:2], box[2:], colour, -1)
    Image.fromarray(pixels).save(folder / "a.png")
    subject, look = Subject(Animal(folder / "a.png"), ("", None)), FirstLook(DrawnToRed())
    return subject.animal, look.extract([look.read(subject, Foreground())])[0]


def test_a_small_animal_gets_a_closer_look(tmp_path):
    _, found = looked_at(tmp_path, (500, 130, 700, 250))
    drawn = np.divide((500, 130, 700, 250), (800, 600, 800, 600))
    cell = np.ptp(found["frame"], axis=0).max() / 14  # Of the closer look. The first look's is 0.1.
    assert np.abs(extent_of(found["estimate"]) - drawn).max() < cell < 0.03
    assert len(found["cells"]) > 40  # The first look gives it about 6.
    inside, outside = cells_at(found, np.array([[0.75, 0.3], [0.55, 0.3]]))
    assert inside in found["cells"]
    assert outside not in found["cells"]


def test_a_large_animal_does_not(tmp_path):
    _, found = looked_at(tmp_path, (30, 130, 770, 480))
    assert found["frame"].tolist() == [[0, 0], [1, 1]]


def test_a_part_is_outlined_from_close_up(tmp_path):
    animal, found = looked_at(tmp_path, (30, 130, 770, 480), (330, 250, 430, 350))
    looks = unit(np.array([HEAD, BODY, GROUND], np.float32))
    part = Part(looks[:2].mean(axis=0), unit(looks - looks[:2].mean(axis=0)))
    view = part.view(animal, found, DrawnToRed())
    is_head, inside = (np.abs(view.pixels - np.array(HEAD)) < 30).all(axis=2), view.depth > 0
    assert (is_head & inside).sum() / (is_head | inside).sum() > 0.75
