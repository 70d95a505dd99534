from .errors import HidecError as HidecError
from .generation.classification import classify as classify
from .generation.processors import TaxonomyLogitsProcessor as TaxonomyLogitsProcessor
from .generation.processors import prefix_allowed_tokens_fn as prefix_allowed_tokens_fn
from .grammars.other_engines import to_gbnf as to_gbnf
from .grammars.other_engines import to_json_schema as to_json_schema
from .labels.label_studio import to_label_studio as to_label_studio
from .labels.taxonomy import Taxonomy as Taxonomy
