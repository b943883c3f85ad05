"""Find faces in a video, or before a camera, and save the last frame that has any with their landmarks drawn in.

\b
    pip install -e ".[examples]"
    python examples/camera_faces.py 0 face_detection_short_range.tflite face_landmark.tflite

SOURCE is a video, a photo, or a camera's number. The two models are MediaPipe's. Unzip its 0.10.21 wheel, and they
are in mediapipe/modules/face_detection and mediapipe/modules/face_landmark.

Each frame is uploaded once, and both models sample it on the GPU. OpenCV only decodes and draws.
"""

import time
from collections.abc import Iterator
from typing import BinaryIO

import click
import cv2
import numpy as np

import gcrt

DETECTOR_SIDE, MESH_SIDE = 128, 192
MARGIN = 1.5  # the side of a crop, in face widths

WHOLE_FRAME = gcrt.ImageInput("bgr", fit="letterbox", mean=0.5, std=0.5)
ONE_FACE = gcrt.ImageInput("bgr", scale=1)

OUTPUT_FILE = click.File("wb", lazy=True, atomic=True)


def read_frames(video: cv2.VideoCapture, limit: int) -> Iterator[np.ndarray]:
    for _ in range(limit):
        was_read, pixels = video.read()
        if not was_read:
            return
        yield pixels


def anchors() -> np.ndarray:
    """Return the pixel (x, y) that each of the detector's rows counts from."""
    grids = [(np.indices((n, n))[::-1].reshape(2, -1).T + 0.5) * DETECTOR_SIDE / n for n in (16, 8)]
    return np.vstack([grid.repeat(count, 0) for grid, count in zip(grids, (2, 6))]) - 0.5


def moved(points: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Map points from a model's pixels to the frame's."""
    return points @ region[:, :2].T + region[:, 2]


def face_regions(rows: np.ndarray, logits: np.ndarray, whole: np.ndarray) -> list[np.ndarray]:
    """Return, for each face, the square around it in which its eyes are level."""
    regions, centres = [], []
    origins = anchors()
    for index in np.argsort(-logits)[: np.count_nonzero(logits > 0)]:
        offset, size, *eyes = rows[index, :8].reshape(4, 2)
        centre, right_eye, left_eye = moved(origins[index] + [offset, *eyes], whole)
        width = size.max() * whole[0, 0]
        if any(np.linalg.norm(centre - other) < width / 2 for other in centres):
            continue
        cosine, sine = (left_eye - right_eye) / np.linalg.norm(left_eye - right_eye)
        turn = MARGIN * width / MESH_SIDE * np.array([[cosine, -sine], [sine, cosine]])
        regions.append(np.column_stack([turn, centre - turn @ np.full(2, (MESH_SIDE - 1) / 2)]))
        centres.append(centre)
    return regions


def find_faces(detector: gcrt.Model, mesh: gcrt.Model, pixels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each face's region, and its landmarks in the frame."""
    frame = gcrt.GCTensor.from_numpy(pixels)
    rows, logits = detector.run(frame).values()
    whole = WHOLE_FRAME.region(pixels.shape[:2], (DETECTOR_SIDE, DETECTOR_SIDE))
    faces = []
    for region in face_regions(rows[0], logits.ravel(), whole):
        landmarks, presence = mesh.run(frame, region=region).values()
        if presence.item() > 0:
            faces.append((region, moved(landmarks.reshape(-1, 3)[:, :2] - 0.5, region)))
    return faces


def drawn(pixels: np.ndarray, faces: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    corners = MESH_SIDE * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    for region, landmarks in faces:
        cv2.polylines(pixels, [np.int32(moved(corners, region).round())], True, (0, 200, 255), 2, cv2.LINE_AA)
        for point in np.int32(landmarks.round()).tolist():
            cv2.circle(pixels, point, 1, (80, 255, 80), cv2.FILLED)
    return pixels


@click.command(help=__doc__)
@click.argument("source")
@click.argument("detector_file", type=click.Path(exists=True, dir_okay=False))
@click.argument("landmark_file", type=click.Path(exists=True, dir_okay=False))
@click.option("--frames", default=300, show_default=True, help="Stop after so many.")
@click.option("--out", default="faces.png", show_default=True, type=OUTPUT_FILE, help="The PNG file to write.")
def main(source: str, detector_file: str, landmark_file: str, frames: int, out: BinaryIO) -> None:
    video = cv2.VideoCapture(int(source) if source.isdecimal() else source)
    if not video.isOpened():
        raise click.ClickException(f"cannot open {source!r} as a video or a camera")
    picture, seconds = None, []
    try:
        with gcrt.load(detector_file, image=WHOLE_FRAME) as detector, gcrt.load(landmark_file, image=ONE_FACE) as mesh:
            for pixels in read_frames(video, frames):
                start = time.perf_counter()
                faces = find_faces(detector, mesh, pixels)
                seconds.append(time.perf_counter() - start)
                picture = drawn(pixels, faces) if faces else picture
    except gcrt.GCError as error:
        raise click.ClickException(str(error)) from None
    if picture is None:
        raise click.ClickException(f"there is no face in {len(seconds)} frames")
    out.write(cv2.imencode(".png", picture)[1].tobytes())
    click.echo(f"{len(seconds)} frames, a median of {1000 * np.median(seconds):.1f} ms each; saved {out.name}")


if __name__ == "__main__":
    main()
