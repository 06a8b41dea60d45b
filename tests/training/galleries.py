import wildmatch
from tests.helpers import NO_WEIGHTS
from wildmatch.search.planning import choose_plan
from wildmatch.training.gallery import read_gallery, settings_of


def gallery_of(table, root, most_each=10):
    plan = choose_plan(settings_of(NO_WEIGHTS))
    return read_gallery(wildmatch.load(table, root=root), plan, 100, most_each)
