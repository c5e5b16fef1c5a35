"""What the free part of a card is worth: how much of it the mix's shares can be expected to fill."""

import numpy as np

from scheduler.framework.experimental import Floats, Ints
from scheduler.model.gpus import WHOLE

# The chance, for each pod that comes, that no more will. Room that only rare shares fit is worth less.
_CHANCE_OF_NO_MORE = 0.005
# This much of the worth assumes that shares of any size may come. It makes the tighter fit win a tie.
_UNSEEN = 0.05


def card_worth(sizes: Ints, weights: Floats) -> Floats:
    """In cards, by the free thousandths. A free card is worth 1.

    The first share to come that fits takes its part, and then the same goes for what is left. So 0.19 of a
    card is worth nothing where no pod asks for so little, and 0.53 is worth 0.47 where many ask for that.
    """
    is_share = (sizes > 0) & (sizes < WHOLE)
    chances = np.bincount(sizes[is_share], weights[is_share], WHOLE)
    shares = [(size, chances.item(size)) for size in chances.nonzero()[0].tolist()]
    filled = [0.0] * (WHOLE + 1)
    for free in range(shares[0][0] if shares else WHOLE, WHOLE):
        expected, chance_of_any = 0.0, _CHANCE_OF_NO_MORE
        for size, chance in shares:
            if size > free:
                break
            expected += chance * (size + filled[free - size])
            chance_of_any += chance
        filled[free] = max(expected / chance_of_any, filled[free - 1])
    filled[WHOLE] = WHOLE
    worth: Floats = (1 - _UNSEEN) * np.array(filled) / WHOLE + _UNSEEN * np.linspace(0, 1, WHOLE + 1) ** 2
    return worth
