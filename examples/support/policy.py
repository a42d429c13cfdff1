"""Keeps card numbers from the model, the traces and the answers."""

import re

CARD = re.compile(r"(?<!\d)\d(?:[ -]?\d){12,18}(?!\d)")


def hide(text: str) -> str:
    return CARD.sub(lambda found: f"[card ending {re.sub('[ -]', '', found[0])[-4:]}]", text)


class NoCards:
    def check_input(self, view, text):
        return hide(text)

    def check_result(self, view, call, result):
        return hide(result.text)

    def check_answer(self, view, text):
        return hide(text)
