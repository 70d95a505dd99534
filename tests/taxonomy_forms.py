"""One small taxonomy, written in every form that is read."""

PATHS = ["Food", "Food/Café", "Food/Café/Beans, raw", "Food/Tea", "Toys"]
SKOS = "@prefix skos: <http://www.w3.org/2004/02/skos/core#> .\n@prefix : <http://example.org/> .\n"
RDF = '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:s="http://www.w3.org/2004/02/skos/core#">'
NODES = [("1", "Food", ""), ("2", "Café", "1"), ("3", "Beans, raw", "2"), ("4", "Tea", "1"), ("5", "Toys", "")]


def each_node(pattern, parent_pattern=""):
    return "".join(pattern.format(id_, name, above and parent_pattern.format(above)) for id_, name, above in NODES)


FORMS = {
    "paths": "Food > Café > Beans, raw\nFood > Tea\nToys\n",
    "paths without spaces": "Food>Café>Beans, raw\nFood>Tea\nToys\n",
    "paths with some spaces": "Food > Café > Beans, raw\nFood>Tea\nToys\n",
    "paths with slashes": "/Food\n/Food/Café/Beans, raw\n/Food/Tea\n/Toys\n",
    "paths with arrows": "Food -> Café -> Beans, raw\nFood -> Tea\nToys\n",
    "paths with bars": "Food|Café|Beans, raw\nFood|Tea\nToys\n",
    "paths after ids": "# v2\n1 - Food\n3 - Food > Café > Beans, raw\n2 - Food > Café\n4 - Food > Tea\n5 - Toys\n",
    "paths after padded ids": "x/f   : Food\nx/f-b : Food > Café > Beans, raw\nx/f-t : Food > Tea\nx/t   : Toys\n",
    "paths in a column": 'Path\n"Food > Café > Beans, raw"\nFood > Tea\nToys\n',
    "ids and paths": 'id,category\n3,"Food > Café > Beans, raw"\n4,Food > Tea\n5,Toys\n',
    "parent ids": "id,name,parent_id\n" + each_node('{},"{}",{}\n', "{}"),
    "parent ids as floats": "ID;Name;Parent ID\n" + each_node("{};{};{}\n", "{}.0"),
    "parent ids under a title": "Our goods\t\t\n\t\t\nKey\tTitle\tParent\n" + each_node("{}\t{}\t{}\n", "{}"),
    "parent names": 'name,parent\nFood,\nCafé,Food\n"Beans, raw",Café\nTea,Food\nToys,NULL\n',
    "edges with a header": 'parent,child\nFood,Café\nCafé,"Beans, raw"\nFood,Tea\n,Toys\n',
    "levels": "Level 1;Level 2;Level 3\nFood;Café;Beans, raw\nFood;Tea;\nToys\n",
    "levels by rank": "Category;Subcategory;Sub-subcategory\nFood;Café;Beans, raw\nFood;Tea;\nToys;;\n",
    "levels as stairs": "l1;l2;l3\nFood;;\n;Café;\n;;Beans, raw\n;Tea;\nToys;;\n",
    "levels without a header": "Food\tCafé\nFood\tCafé\tBeans, raw\nFood\tTea\nToys\n",
    "ids and levels": "1;Food;;\n2;Food;Café;\n3;Food;Café;Beans, raw\n4;Food;Tea;\n5;Toys;;\n",
    "levels with codes": "L1 code;L1 name;L2 code;L2 name;L3 code;L3 name\n"
    "1;Food;2;Café;3;Beans, raw\n1;Food;4;Tea\n5;Toys\n",
    "depths": "level;name\n1;Food\n2;Café\n3;Beans, raw\n2;Tea\n1;Toys\n",
    "prefixes and ranges": "Code;Title\n31-33;Food\n311;Café\n3111;Beans, raw\n322;Tea\n42;Toys\n",
    "padded codes": "Code;Title\n1000;Food\n1100;Café\n1110;Beans, raw\n1200;Tea\n2000;Toys\n",
    "dotted codes": "1\tFood\n1.1\tCafé\n1.1.1\tBeans, raw\n1.10\tTea\n01\tToys\n",
    "dots and prefixes": "code;name\n01;Food\n01.1;Café\n01.11;Beans, raw\n01.2;Tea\n02;Toys\n",
    "lettered sections": "code;name\nA;Food\n01;Café\n011;Beans, raw\n02;Tea\nB;Toys\n",
    "names and codes": "Food;A01\nCafé;A01.236\nBeans, raw;A01.236.500\nTea;A01.378\nToys;A02\n",
    "edges": "Food\tCafé\nCafé\tBeans, raw\nFood\tTea\nToys\n",
    "children": "Root\tFood\tToys\nFood\tCafé\tTea\nCafé\tBeans, raw\n",
    "children with semicolons": "Root;Food;Toys\nFood;Café;Tea\nCafé;Beans, raw\n",
    "edges with ids": "parent_id;parent_name;child_id;child_name\n1;Food;2;Café\n2;Café;3;Beans, raw\n1;Food;4;Tea\n"
    ";;5;Toys\n",
    "paths with bars after ids": "1 - Food\n2 - Food | Café\n3 - Food | Café | Beans, raw\n4 - Food | Tea\n5 - Toys\n",
    "outline": "Food\n  Café\n    Beans, raw\n  Tea\nToys\n",
    "outline with tabs": "Food\n\tCafé\n\t\tBeans, raw\n\tTea\nToys\n",
    "outline with bullets": "- Food\n  - Café\n    - Beans, raw\n  - Tea\n- Toys\n",
    "outline with headings": "# Food\n## Café\n- Beans, raw\n## Tea\n# Toys\n",
    "outline with numbers": "1. Food\n1.1 Café\n1.1.1 Beans, raw\n1.2 Tea\n2. Toys\n",
    "json names": '{"Food": {"Café": ["Beans, raw"], "Tea": {}}, "Toys": null}\n',
    "json records": '{"name": "root", "children": [\n{"name": "Food", "children": [{"name": "Café", "children": '
    '["Beans, raw"]}, {"name": "Tea"}]},\n{"name": "Toys"}]}\n',
    "json parents": '{"version": 2, "categories": [\n'
    + each_node('{{"id": {}, "name": "{}"{}}},', ', "parentId": {}')[:-1]
    + "]}\n",
    "json lines": each_node('{{"id": {}, "label": "{}"{}}}\n', ', "parents": [{}]'),
    "json by id": "{" + each_node('"{}": {{"name": "{}"{}}},', ', "parent": "{}"')[:-1] + "}\n",
    "json edges": '{"Food": ["Café", "Tea"], "Café": ["Beans, raw"], "Toys": []}\n',
    "json paths": '[["Food", "Café", "Beans, raw"], ["Food", "Tea"], ["Toys"]]\n',
    "yaml names": "Food:\n  - Café:\n      - Beans, raw\n  - Tea\nToys:\n",
    "yaml ids": "- id: f\n  name: Food\n  children: [c, t]\n  attributes: [colour]\n- id: c\n  name: Café\n"
    "  children:\n  - b\n- {id: b, name: 'Beans, raw'}\n- {id: t, name: Tea}\n- {id: y, name: Toys, children: []}\n",
    "turtle": SKOS + each_node(':n{} a skos:Concept ; skos:prefLabel "{}"@en {} .\n', "; skos:broader :n{}"),
    "rdf/xml": RDF
    + each_node(
        '\n<s:Concept rdf:about="{}"><s:prefLabel>{}</s:prefLabel>{}</s:Concept>', '<s:broader rdf:resource="{}"/>'
    )
    + "</rdf:RDF>\n",
    "obo": "format-version: 1.2\n" + each_node("\n[Term]\nid: X:{}\nname: {}\n{}", "is_a: X:{} ! above\n"),
}
