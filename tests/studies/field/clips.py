"""Toy videos of coloured squares, written losslessly so that the toy detector sees them exactly."""

import cv2

from tests.studies.diagnose import blobs

FPS = 10


def write_video(path, scenes, fourcc="FFV1"):
    """Each scene is a list of (box, colour)."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*fourcc), FPS, (200, 150))
    for objects in scenes:
        writer.write(blobs.scene(*objects)[..., ::-1].copy())
    writer.release()
    return path


def planted(frames=130):
    """A red square that drops out twice, one that is blue twice, a still one, and three flashes."""
    scenes = []
    for n in range(frames):
        objects = [((150, 110, 190, 140), "blue")]
        if n < 100 and n not in (20, 58, 59, 60, 61):
            objects.append(((5 + n, 5, 35 + n, 35), "red"))
        if 10 <= n < 120:
            objects.append(((130 - n, 50, 160 - n, 80), "blue" if n in (30, 31, 70) else "red"))
        if n in (15, 40, 41, 90):
            objects.append(((10, 110, 30, 130), "red"))
        scenes.append(objects)
    return scenes
