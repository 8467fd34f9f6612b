"""The kinds of node. Each class has all the rules of one, as `node.Kind` describes them."""
