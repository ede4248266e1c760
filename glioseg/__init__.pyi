from .api.segmenting import segment as segment
from .api.segmenting import segment_cases as segment_cases
from .api.training import train as train
from .pipeline.bundle.folders import find_bundle as find_bundle
from .pipeline.cases.find import find_cases as find_cases
from .pipeline.inference.model import Segmentation as Segmentation
from .pipeline.scoring.evaluate import evaluate as evaluate
from .pipeline.scoring.outputs import Evaluation as Evaluation
from .pipeline.studies.study import Study as Study
from .pipeline.studies.study import study as study
from .transforms.core.errors import InputError as InputError

__version__: str
from .pipeline.bundle.jobs import launch as launch
