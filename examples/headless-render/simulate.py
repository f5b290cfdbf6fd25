"""An agent steers a car to a goal, by what a camera above the road shows it.

Like most simulators it opens an OpenGL window, and so needs a display.
"""

import argparse

import pyglet
from pyglet import gl

SIZE = 64
GOAL, CAR = (0, 255, 0), (255, 0, 0)


def draw_box(x: int, y: int, colour: tuple[int, int, int]) -> None:
    gl.glColor3ub(*colour)
    gl.glRecti(x - 4, y - 4, x + 4, y + 4)


def observe(car_x: int) -> pyglet.image.ImageData:
    gl.glClearColor(0, 0, 1, 1)
    gl.glClear(gl.GL_COLOR_BUFFER_BIT)
    draw_box(48, 48, GOAL)
    draw_box(car_x, 16, CAR)
    return pyglet.image.get_buffer_manager().get_color_buffer().get_image_data()


def find(pixels: bytes, colour: tuple[int, int, int]) -> int:
    """Return the leftmost column that has a colour."""
    return min(i % SIZE for i in range(SIZE * SIZE) if tuple(pixels[4 * i : 4 * i + 3]) == colour)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50)
    args = parser.parse_args()

    window = pyglet.window.Window(SIZE, SIZE)
    window.dispatch_events()
    print("rendering with", gl.gl_info.get_renderer())
    car_x = 8
    for _ in range(args.steps):
        pixels = observe(car_x).get_data("RGBA", 4 * SIZE)
        gap = find(pixels, GOAL) - find(pixels, CAR)
        car_x += (gap > 0) - (gap < 0)
    print("the car stopped at", car_x)
    observe(car_x).save("camera.png")


if __name__ == "__main__":
    main()
