"""The words in which files say yes and no, men and women, dead and alive. Compare them in lower case."""

YES = frozenset({"1", "true", "yes", "y", "ja", "oui", "si", "sí", "sim", "checked"})
NO = frozenset({"0", "false", "no", "n", "nein", "nee", "nej", "non", "não", "unchecked"})
TICKS = frozenset({"x", "✓", "✔", "√"})  # yes, where no is an empty cell

MEN = frozenset({"m", "male", "man", "men"})
WOMEN = frozenset({"f", "female", "w", "woman", "women"})

DEAD = frozenset(
    {"death", "dead", "died", "deceased", "mortality", "expired", "exitus", "dth", "rip"}
    | {"tod", "tot", "verstorben", "gestorben", "overleden", "avliden", "död", "død"}
    | {"décès", "deces", "décédé", "decede", "mort", "morte", "morto", "deceduto", "decesso"}
    | {"muerte", "muerto", "fallecido", "óbito", "obito"}
)
ALIVE = frozenset(
    {"alive", "living", "survived", "survivor", "lebt", "lebend", "levend", "levande", "vivant", "vivo"}
)
