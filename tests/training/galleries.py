import wildmatch
from tests.helpers import NO_WEIGHTS
from wildmatch.training.gallery import open_models, read_gallery, settings_of


def gallery_of(table, root, most_each=10):
    models = open_models(settings_of(NO_WEIGHTS))
    return read_gallery(wildmatch.load(table, root=root), models, 100, most_each)
