"""Decoding, scaling and cutting into patches, against the same steps in Pillow."""

import array
import io
import math
import os
import random
import struct
import subprocess
import unittest

from pictures import chunk, png_of
from PIL import Image, ImageDraw, ImageOps

WIDTH, HEIGHT = 131, 77


def scene(width=WIDTH, height=HEIGHT):
    """Noise, hard edges and every degree of transparency."""
    image = Image.frombytes("RGBA", (width, height), random.Random(1).randbytes(4 * width * height))
    draw = ImageDraw.Draw(image)
    draw.ellipse((5, 5, 60, 60), (255, 0, 40, 255))
    draw.rectangle((70, 20, 110, 50), (0, 255, 0, 0))
    return image


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def deep_png(colour, channels):
    noise = random.Random(2)
    rows = [noise.randbytes(2 * channels * WIDTH) for _ in range(HEIGHT)]
    return png_of(WIDTH, HEIGHT, rows, 16, colour)


def exif_of(orientation, order="<", kind="H"):
    """One directory with one tag, whose value is a short (H) or a long (I)."""
    head = b"II*\0" if order == "<" else b"MM\0*"
    tag = struct.pack(order + "HHI" + kind, 0x0112, {"H": 3, "I": 4}[kind], 1, orientation)
    return b"Exif\0\0" + head + struct.pack(order + "IH", 8, 1) + tag.ljust(16, b"\0")


def files():
    rgba, rgb = scene(), scene().convert("RGB")
    return {
        **{
            f"{mode} png": saved(rgba.convert(mode), "PNG")
            for mode in ["1", "L", "LA", "RGB", "RGBA"]
        },
        "palette": saved(rgb.quantize(200), "PNG"),
        "palette of 4 bits": saved(rgb.quantize(16), "PNG", bits=4),
        "palette with alpha": saved(rgba.quantize(200), "PNG"),
        "a transparent colour": saved(rgb, "PNG", transparency=(0, 255, 0)),
        "16-bit grey": deep_png(0, 1),
        "16-bit colour": deep_png(2, 3),
        "16-bit with alpha": deep_png(6, 4),
        **{f"{mode} jpeg": saved(rgb.convert(mode), "JPEG") for mode in ["L", "RGB"]},
        "CMYK": saved(Image.frombytes("CMYK", rgba.size, rgba.tobytes()), "JPEG"),
        "progressive": saved(rgb, "JPEG", progressive=True),
        "full chroma": saved(rgb, "JPEG", subsampling=0, quality=95),
        "turned by EXIF": saved(rgb, "JPEG", exif=exif_of(6)),
        "bytes after its end": saved(rgb, "JPEG") + b"a phone's video",
        "lossy webp": saved(rgb, "WEBP"),
        "lossy webp with alpha": saved(rgba, "WEBP"),
        "lossless webp": saved(rgba, "WEBP", lossless=True),
        "interlaced gif": saved(rgb, "GIF"),
        "plain gif": saved(rgb.quantize(7), "GIF", interlace=False),
        "gif with a transparent colour": saved(rgb.quantize(7), "GIF", transparency=3),
        "animated gif": saved(rgb, "GIF", save_all=True, append_images=[rgb.rotate(90)], loop=0),
    }


def reference(data, most_patches):
    """The grid's size, and levels in the order of patches."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    if image.mode.startswith("I"):  # Converting would make all above 255 of 65,535 white.
        image = Image.frombytes("L", image.size, bytes(value >> 8 for value in image.getdata()))
    image = image.convert("RGBA")
    patches = math.prod(max(1, side // 14) for side in image.size)
    scale = min(1, math.sqrt(most_patches / patches), 7168 / max(image.size))
    size = [min(max(int(side * scale), 1), 7168) for side in image.size]
    pixels = image.resize(size, Image.BICUBIC).load()

    def level(x, y, channel):
        if x >= size[0] or y >= size[1]:
            return 0
        alpha, board = pixels[x, y][3] / 255, 180 if (x // 8 + y // 8) % 2 else 255
        return int(pixels[x, y][channel] * alpha + board * (1 - alpha))

    grid = [2 * math.ceil(side / 28) for side in size]
    return grid, [
        level(14 * column + x, 14 * row + y, channel)
        for row in range(grid[1])
        for column in range(grid[0])
        for channel in range(3)
        for y in range(14)
        for x in range(14)
    ]


def run(data, most_patches=65536):
    arguments = [os.environ["PRINT_PATCHES"], str(most_patches)]
    return subprocess.run(arguments, input=data, capture_output=True)


class AgainstPillow(unittest.TestCase):
    def check(self, data, most_patches):
        result = run(data, most_patches)
        self.assertEqual(result.returncode, 0, result.stderr)
        floats = array.array("f", result.stdout)
        grid, levels = reference(data, most_patches)
        self.assertEqual(list(floats[:2]), grid)
        ours = (round((value + 1) * 127.5) for value in floats[2:])
        self.assertLessEqual(max(abs(a - b) for a, b in zip(ours, levels, strict=True)), 1)

    def test_every_kind_whole_and_scaled_down(self):
        for name, data in files().items():
            for most_patches in 65536, 20, 3:
                with self.subTest(name, most_patches=most_patches):
                    self.check(data, most_patches)

    def test_every_orientation_in_every_format(self):
        image = scene(61, 23).convert("RGB")
        for kind in "JPEG", "PNG", "WEBP":
            for orientation in range(10):
                with self.subTest(kind, orientation=orientation):
                    exif = exif_of(orientation, "<>"[orientation % 2])
                    self.check(saved(image, kind, exif=exif), 65536)

    def test_an_orientation_wherever_writers_put_it(self):
        image = scene(61, 23).convert("RGB")
        png, jpeg = saved(image, "PNG"), saved(image, "JPEG", exif=exif_of(8))
        xmp = b"\xff\xe1\0\x1fhttp://ns.adobe.com/xap/1.0/\0"
        for name, data in {
            "after the pixels": png[:-12] + chunk(b"eXIf", exif_of(6)[6:]) + png[-12:],
            "after XMP": jpeg[:2] + xmp + jpeg[2:],
            "as a long": saved(image, "JPEG", exif=exif_of(5, ">", "I")),
        }.items():
            with self.subTest(name):
                self.assertEqual(reference(data, 65536)[0], [2, 6])
                self.check(data, 65536)

    def test_damaged_exif_data_leaves_the_image_as_stored(self):
        image = scene(61, 23).convert("RGB")
        for size in 7, 12, 15, 20:
            damaged = run(saved(image, "JPEG", exif=exif_of(6)[:size]))
            self.assertEqual(damaged.returncode, 0, damaged.stderr)
            self.assertEqual(damaged.stdout, run(saved(image, "JPEG")).stdout)

    def test_a_gif_frame_that_is_smaller_than_the_screen(self):
        frame = scene(20, 17).convert("RGB").quantize(4)
        gif = bytearray(saved(frame, "GIF"))
        struct.pack_into("<HH", gif, 6, 40, 30)
        struct.pack_into("<HH", gif, gif.index(b",\0\0\0\0") + 1, 5, 9)
        screen = Image.new("RGBA", (40, 30))
        screen.paste(frame.convert("RGBA"), (5, 9))
        self.assertEqual(run(gif).stdout, run(saved(screen, "PNG")).stdout)

    def test_odd_shapes(self):
        for size in (1, 1), (28, 28), (29, 27), (7500, 3), (2, 20000):
            with self.subTest(size):
                self.check(saved(scene(*size), "PNG"), 65536)


class Refusals(unittest.TestCase):
    def check(self, data, cause):
        result = run(data)
        self.assertEqual((result.returncode, result.stdout), (1, b""))
        self.assertIn(cause, result.stderr.decode())

    def test_a_file_that_is_cut_off_anywhere(self):
        for name in (
            "RGBA png",
            "RGB jpeg",
            "progressive",
            "lossy webp",
            "lossless webp",
            "plain gif",
        ):
            data = files()[name]
            for size in 14, 40, 200, len(data) // 2, len(data) - 5:
                with self.subTest(name, size=size):
                    self.check(data[:size], "is cut off")

    def test_absurd_dimensions(self):
        self.check(png_of(2_000_000_000, 2_000_000_000, [b""]), "claims 2000000000 x 2000000000")
        self.check(png_of(20_000, 20_000, [b""]), "128 million")
        self.check(png_of(0, 5, [b""]), "cannot be decoded")
        jpeg = bytearray(files()["RGB jpeg"])
        struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 65000, 65000)
        self.check(jpeg, "claims 65000 x 65000")
        gif = bytearray(files()["plain gif"])
        struct.pack_into("<HH", gif, 6, 65000, 65000)
        self.check(gif, "claims 65000 x 65000")

    def test_no_pixel_is_made_up(self):
        self.check(png_of(50, 50, [bytes(150)] * 10), "cannot be decoded")
        jpeg = files()["RGB jpeg"]
        self.check(jpeg[: len(jpeg) // 2] + b"\xff\xd9", "cannot be decoded")

    def test_other_files_are_named(self):
        self.check(b"", "is empty")
        self.check(b"words", "not a PNG, JPEG, WebP or GIF")
        self.check(b"%PDF-1.4", "a PDF")
        frames = {"save_all": True, "append_images": [scene().rotate(90)]}
        self.check(saved(scene(), "WEBP", **frames), "an animation")

    def test_damaged_text_in_a_png_does_not_matter(self):
        self.assertEqual(run(png_of(1, 1, [b"abc"], more=chunk(b"zTXt", b"a\0\0b"))).returncode, 0)
