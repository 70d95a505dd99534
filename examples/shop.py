"""The tutorial's shop. Its categories, products and right answers are model-written, and describe no real shop.

`python examples/shop.py` writes shop.txt and products.csv. `python examples/shop.py SHEET.xlsx` stands in for the
colleague who fills in a sheet.
"""

import csv
import random
import sys
from pathlib import Path

from openpyxl import load_workbook

PRODUCTS = {
    "Kitchen > Cookware": "frying pan, wok, stockpot, casserole, saucepan, griddle, steamer, tagine",
    "Kitchen > Baking": "loaf tin, rolling pin, piping bag, cookie cutter, springform, proving basket, sieve, whisk",
    "Kitchen > Tableware": "dinner plate, mug, soup bowl, tumbler, gravy boat, egg cup, carafe, teapot",
    "Kitchen > Appliances": "kettle, toaster, blender, waffle iron, juicer, air fryer, milk frother, rice cooker",
    "Garden > Tools": "trowel, secateurs, rake, hoe, loppers, dibber, wheelbarrow, spade",
    "Garden > Watering": "hose, sprinkler, watering can, rain barrel, drip line, spray nozzle, soaker, pump",
    "Garden > Furniture": "parasol, hammock, sun lounger, picnic bench, gazebo, deck chair, swing seat, arbour",
    "Pets > Dogs": "leash, kennel, muzzle, chew bone, puppy pads, harness, fetch ball, dog lead",
    "Pets > Cats": "litter tray, scratching post, catnip mouse, cat flap, teaser wand, kitten bed, perch, fountain",
    "Pets > Fish": "aquarium, tank heater, gravel cleaner, air stone, flake food, fry net, filter, pump",
    "Sports > Cycling": "saddle, inner tube, pannier, mudguard, chain lube, handlebar tape, pedals, pump",
    "Sports > Camping": "tent, sleeping bag, head torch, guy rope, trekking pole, bivvy, mess tin, camp stove",
    "Sports > Fitness": (
        "kettlebell, dumbbell, skipping rope, foam roller, resistance band, barbell, treadmill, yoga mat"
    ),
    "Office > Paper": "notebook, envelopes, index cards, sticky notes, diary, ledger, flip chart, sketch pad",
    "Office > Writing": "ballpoint, highlighter, pencil, marker, ink cartridge, eraser, fineliner, fountain pen",
    "Office > Filing": "ring binder, lever arch, dividers, stapler, hole punch, letter tray, archive box, clipboard",
}
"""A pump is in three categories, and its title cannot tell which."""
QUALITIES = "basic classic compact deluxe durable everyday large lightweight premium small sturdy"
VARIANTS = "black blue green grey red white twin-pack clearance imported boxed"
JUNK = ["asdf qwer", "TEST ROW DO NOT PUBLISH", "call the supplier back on Monday", "???"]
ROWS = 1200


def products() -> list[tuple[str, str]]:
    """Each product's title and category. They are the same in every run."""
    generator = random.Random(0)
    rows = [(text, "no label") for text in JUNK]
    while len(rows) < ROWS:
        category = generator.choice(list(PRODUCTS))
        product = generator.choice(PRODUCTS[category].split(", "))
        quality = generator.choice(QUALITIES.split()).capitalize()
        rows.append((f"{quality} {product}, {generator.choice(VARIANTS.split())}", category))
    generator.shuffle(rows)
    return rows


def write_shop() -> None:
    Path("shop.txt").write_text("".join(f"{category}\n" for category in PRODUCTS), "utf-8")
    with open("products.csv", "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["sku", "title"])
        writer.writerows((f"{number:05}", title) for number, (title, _) in enumerate(products()))


def fill_in(sheet: str) -> None:
    categories = [category for _, category in products()]
    book = load_workbook(sheet)
    header, *rows = book.active.iter_rows()
    columns = [cell.value for cell in header]
    for row in rows:
        sku = row[columns.index("sku")].value
        row[columns.index("reviewed_label")].value = categories[int(sku)]
    book.save(sheet)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        fill_in(sys.argv[1])
    else:
        write_shop()
