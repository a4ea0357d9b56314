"""Draws a street at 1280 × 720, with fine detail in what stands and in what moves. It repeats every 12 s."""

from collections.abc import Iterator

import cv2
import numpy as np

WIDTH, HEIGHT, LOOP_S = 1280, 720, 12
_FINE = 4
"""Moving things are drawn this many times larger, so that they move by less than a pixel at a time."""

_SHOPS = [
    ("BAKERY", (168, 88, 66), (30, 70, 60)),
    ("BOOKS", (214, 190, 142), (120, 30, 40)),
    ("CYCLES", (120, 132, 156), (30, 45, 95)),
    ("FLOWERS", (186, 120, 84), (70, 40, 90)),
]
# The feet's row, the height, the place at first, the crossings of the view in a loop, and the clothes.
_WALKERS = [
    (352, 104, 0.15, 1, (200, 40, 45), (40, 50, 90)),
    (366, 112, 0.72, -1, (110, 200, 110), (45, 45, 50)),
    (380, 116, 0.02, -1, (235, 235, 230), (60, 90, 150)),
    (690, 190, 0.32, -1, (30, 130, 150), (50, 45, 45)),
    (708, 204, 0.66, 1, (225, 110, 40), (45, 60, 105)),
]


def frames(fps: int) -> Iterator[np.ndarray]:
    backdrop, van, car = _backdrop(), _vehicle((235, 238, 240), "FRESH BREAD"), _vehicle((240, 190, 50), "")
    for number in range(LOOP_S * fps + 1):
        picture, turn = backdrop.copy(), number / fps / LOOP_S
        things = [(470, 0.95, -1, van), (570, 0.25, 2, car)]
        for row, height, start, laps, coat, trousers in _WALKERS:
            things.append((row, start, laps, _walker(height, 11 * turn + start, coat, trousers)))
        for row, start, laps, sprite in sorted(things, key=lambda thing: thing[0]):
            width = sprite.shape[1] / _FINE
            _place(picture, sprite, (start + laps * turn) % 1 * (WIDTH + width) - width, row)
        yield picture


def _backdrop() -> np.ndarray:
    rng, picture = np.random.default_rng(0), np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for number, (name, wall, sign) in enumerate(_SHOPS):
        left = number * 320
        _box(picture, left, 0, 320, 330, np.multiply(wall, 0.5) + 100)
        for row, column in np.ndindex(37, 15):
            x = left + column * 22 - row % 2 * 11
            _box(picture, max(x, left), row * 9, 20, 7, np.multiply(wall, rng.uniform(0.82, 1.1)))
        for x in range(left + 32, left + 300, 96):
            _window(picture, x, 30, 64, 100, 2, 3)
        _box(picture, left + 14, 166, 292, 164, sign)
        _window(picture, left + 28, 216, 186, 96, 3, 1)
        _window(picture, left + 232, 216, 58, 114, 1, 2)
        _write(picture, name, left + 160, 190, 1.1, (245, 230, 180))
    for top, height in (330, 62), (596, 124):
        _box(picture, 0, top, WIDTH, height, (132, 128, 120))
        for row, column in np.ndindex(4, 23):
            x, y = column * 60 - row % 2 * 30, top + row * height // 4
            _box(picture, x, y, 58, height // 4 - 2, np.multiply((186, 180, 170), rng.uniform(0.93, 1.04)))
    _box(picture, 0, 392, WIDTH, 204, (84, 86, 92))
    for x in range(20, WIDTH, 160):
        _box(picture, x, 490, 84, 6, (228, 228, 218))
    grain = cv2.GaussianBlur(rng.normal(0, 7, (HEIGHT, WIDTH)), (0, 0), 0.8)
    return (picture + grain[..., None]).clip(0, 255).astype(np.uint8)


def _window(picture: np.ndarray, x: int, y: int, width: int, height: int, columns: int, rows: int) -> None:
    _box(picture, x - 2, y - 2, width + 4, height + 4, (236, 234, 226))
    for row, column in np.ndindex(rows, columns):
        glass = np.array((96, 128, 156)) - 14 * (row + column)
        across, down = width // columns, height // rows
        _box(picture, x + column * across + 2, y + row * down + 2, across - 4, down - 4, glass)


def _vehicle(paint: tuple[int, ...], lettering: str) -> np.ndarray:
    """A van that faces left if it has `lettering`, and otherwise a car that faces right."""
    sprite = np.zeros((130 * _FINE, 300 * _FINE, 4), np.uint8)
    if lettering:
        body = [(2, 112), (2, 66), (30, 56), (56, 6), (297, 6), (297, 112)]
        glass = [(42, 56), (63, 16), (96, 16), (96, 56)]
    else:
        body = [(2, 112), (4, 68), (46, 62), (78, 26), (184, 26), (224, 62), (292, 74), (297, 112)]
        glass = [(62, 62), (84, 33), (180, 33), (210, 62)]
    for outline, colour in (body, paint), (glass, (70, 104, 130)):
        cv2.fillPoly(sprite, [np.array(outline) * _FINE], (*colour, 255))
    _write(sprite, lettering, 198 * _FINE, 48 * _FINE, 0.85 * _FINE, (30, 90, 70, 255))
    _box(sprite, 4 * _FINE, 82 * _FINE, 290 * _FINE, 3 * _FINE, (50, 50, 55, 255))
    for x in 60, 238:
        for radius, level in (22, 24), (11, 190), (4, 80):
            cv2.circle(sprite, (x * _FINE, 107 * _FINE), radius * _FINE, (level, level, level, 255), -1)
    return sprite


def _walker(height: int, strides: float, coat: tuple[int, ...], trousers: tuple[int, ...]) -> np.ndarray:
    size, swing = height * _FINE, 0.42 * np.sin(2 * np.pi * strides)
    sprite = np.zeros((size, size * 6 // 10, 4), np.uint8)

    def limb(top: float, length: float, angle: float, width: float, colour: np.ndarray) -> None:
        ends = np.array([[0.3, top], [0.3 + length * np.sin(angle), top + length * np.cos(angle)]]) * size
        cv2.line(sprite, *ends.astype(int).tolist(), (*np.asarray(colour).tolist(), 255), round(width * size))

    limb(0.24, 0.28, swing, 0.055, np.multiply(coat, 0.6))
    limb(0.52, 0.43, -swing, 0.085, np.multiply(trousers, 0.7))
    limb(0.52, 0.43, swing, 0.085, np.array(trousers))
    limb(0.25, 0.23, 0, 0.16, np.array(coat))
    limb(0.24, 0.28, -swing, 0.055, np.multiply(coat, 0.8))
    limb(0.07, 0.01, 0, 0.125, np.array((60, 42, 30)))
    limb(0.1, 0.015, 0, 0.1, np.array((222, 172, 140)))
    return sprite


def _place(picture: np.ndarray, sprite: np.ndarray, left: float, bottom: int) -> None:
    column, part = divmod(round(left * _FINE), _FINE)
    padded = np.pad(sprite, [(0, 0), (part, -(sprite.shape[1] + part) % _FINE), (0, 0)])
    small = cv2.resize(padded, None, fx=1 / _FINE, fy=1 / _FINE, interpolation=cv2.INTER_AREA)
    small = small[:, max(-column, 0) : WIDTH - column]
    under = picture[bottom - len(small) : bottom, max(column, 0) :][:, : small.shape[1]]
    under[:] = (under * (1 - small[..., 3:] / 255) + small[..., :3]).clip(0, 255)


def _box(picture: np.ndarray, x: int, y: int, width: int, height: int, colour: object) -> None:
    picture[y : y + height, max(x, 0) : x + width] = colour


def _write(picture: np.ndarray, text: str, x: int, y: int, scale: float, colour: tuple[int, ...]) -> None:
    font = cv2.FONT_HERSHEY_DUPLEX, scale
    (width, height), _ = cv2.getTextSize(text, *font, 2)
    cv2.putText(picture, text, (x - width // 2, y + height // 2), *font, colour, 2, cv2.LINE_AA)
