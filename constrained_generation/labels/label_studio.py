"""A taxonomy as the Taxonomy control of Label Studio."""

import re
from collections import defaultdict
from xml.sax.saxutils import quoteattr

from constrained_generation.labels.numbering import distinct_names
from constrained_generation.labels.taxonomy import Taxonomy

_NOT_FOR_ONE_LINE_OF_XML = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
_END = -1


def choice_values(taxonomy: Taxonomy) -> list[str]:
    """What each node is called in the control. Label Studio knows a choice only by the names on its path."""
    return distinct_names(taxonomy, [_NOT_FOR_ONE_LINE_OF_XML.sub(" ", name) for name in taxonomy.names])


def to_label_studio(taxonomy: Taxonomy) -> str:
    """A labelling configuration for tasks with a `text`. A node with several parents stands on its shortest path."""
    values = choice_values(taxonomy)
    children = defaultdict(list)
    for node, parent in enumerate(taxonomy.first_parents[:-1].tolist()):
        children[parent].append(node)

    lines = [
        "<View>",
        '  <Text name="text" value="$text"/>',
        '  <Taxonomy name="taxonomy" toName="text" showFullPath="true" pathSeparator=" &gt; ">',
    ]
    stack = [(node, "    ") for node in reversed(children[taxonomy.root])]
    while stack:
        node, indent = stack.pop()
        if node == _END:
            lines.append(f"{indent}</Choice>")
        elif node in children:
            lines.append(f"{indent}<Choice value={quoteattr(values[node])}>")
            stack.append((_END, indent))
            stack += [(child, indent + "  ") for child in reversed(children[node])]
        else:
            lines.append(f"{indent}<Choice value={quoteattr(values[node])}/>")
    return "\n".join([*lines, "  </Taxonomy>", "</View>"]) + "\n"
