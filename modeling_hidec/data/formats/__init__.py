"""The exports of known programs. Each module recognises one by its signature, and says how to read it."""

from modeling_hidec.data.formats import google_merchant, label_studio, prodigy, shopify, surveys, woocommerce
from modeling_hidec.data.rows import Records

WITH_VARIANTS = (shopify.NAME, woocommerce.NAME, *surveys.NAMES)
"""The layouts that leave a row out only if it belongs to another: to a product's, or to the header."""
_RECOGNISERS = (
    shopify.recognise,
    woocommerce.recognise,
    google_merchant.recognise,
    label_studio.recognise,
    prodigy.recognise,
    surveys.recognise,
)


def as_known_format(table: Records) -> Records:
    """The table with the layout of the first format that it fits, or else as it is."""
    for recognise in _RECOGNISERS:
        if known := recognise(table):
            return known
    return table
