import cv2
import numpy as np
import pytest
from pictures import (
    FILL,
    apply,
    assert_same,
    astronaut,
    bordered,
    call,
    correlated,
    each_border,
    each_size,
    padded,
    picture,
    windows,
)

import gcrt
from gcrt import BorderMode, GCTensor, HOGNormType, InvalidArgumentError, PhaseType, Termination


def slopes(image, size, border):
    return [bordered(lambda x: cv2.Sobel(x, cv2.CV_64F, *o, ksize=size), image, 3, border) for o in ((1, 0), (0, 1))]  # noqa: B023


def peaks(scores):
    around = windows(scores, (3, 3), BorderMode.CONSTANT, 0).reshape(*scores.shape, 9)
    return scores * ((scores >= around[..., :4].max(-1)) & (scores > around[..., 5:].max(-1)))


@each_size
@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize(("gradient", "upper"), [(3, 200.5), (5, 3000), (7, 30_007)])
def test_canny_is_opencvs(size, gradient, upper, norm):
    image = picture(size)
    got = apply(gcrt.GCCannyEdge, image, upper, upper / 4, gradient, norm, BorderMode.REPLICATE)
    assert_same(got, cv2.Canny(image, upper / 4, upper, apertureSize=gradient, L2gradient=norm == 2))


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("gradient", [5, 7])
def test_canny_breaks_near_ties_as_opencv_does(gradient, norm):
    """Noise has gradients within a hair of 22.5 degrees, and magnitudes within a hair of the thresholds."""
    image, upper = picture((400, 500)), 3333.3 * (1 if gradient == 5 else 12)
    got = apply(gcrt.GCCannyEdge, image, upper, upper / 2, gradient, norm, BorderMode.REPLICATE)
    assert_same(got, cv2.Canny(image, upper / 2, upper, apertureSize=gradient, L2gradient=norm == 2))


@pytest.mark.parametrize("border", [BorderMode.UNDEFINED, BorderMode.CONSTANT])
def test_canny_with_other_borders(border):
    image = np.pad(picture("photo"), 4, constant_values=FILL)
    assert_same(apply(gcrt.GCCannyEdge, image, 200, 60, 3, 1, border, FILL), cv2.Canny(image, 60, 200))


def test_a_long_weak_edge_survives():
    image = np.zeros((200, 301), np.uint8)
    for row in range(4, 190, 12):  # a snake
        image[row : row + 6, 4:-4] = 20
        image[row : row + 12, slice(4, 10) if row % 24 == 4 else slice(-10, -4)] = 20
    image[184:190, 150:153] = 120
    want = cv2.Canny(image, 30, 300)
    assert want[:10].any()
    assert_same(apply(gcrt.GCCannyEdge, image, 300, 30, 3, 1, BorderMode.REPLICATE), want)


def fast(image, threshold, suppress, border):
    corners, count = gcrt.GCKeyPointArray(3000), GCTensor()
    call(gcrt.GCFastCorners, [image], threshold, suppress, corners, count, border, FILL)
    assert count.numpy() == len(corners)
    assert all(point.tracking_status == 1 for point in corners)
    return [(point.y, point.x, point.strength) for point in corners]


@each_size
@pytest.mark.parametrize("border", BorderMode)
def test_fast_is_opencvs(size, border):
    image = picture(size)
    margin = 0 if border is BorderMode.UNDEFINED else 3
    wide = padded(image, margin, margin, border)
    strengths = np.zeros(wide.shape)
    for threshold in range(20, 256):
        for point in cv2.FastFeatureDetector_create(threshold, False).detect(wide):
            strengths[int(point.pt[1]), int(point.pt[0])] = threshold
    strengths = strengths[margin : len(wide) - margin, margin : wide.shape[1] - margin]
    assert fast(image, 20.7, False, border) == [(y, x, 1) for y, x in np.argwhere(strengths)]

    kept = peaks(strengths)
    rim = 4 if border is BorderMode.UNDEFINED else 0
    inner = [(y, x, kept[y, x]) for y, x in np.argwhere(kept[rim : len(kept) - rim, rim : kept.shape[1] - rim]) + rim]
    assert fast(image, 20, True, border) == inner


@each_size
@pytest.mark.parametrize(("gradient", "block", "border"), [(3, 3, BorderMode.REPLICATE), (5, 7, BorderMode.CONSTANT)])
def test_harris(size, gradient, block, border):
    image = picture(size)
    across, down = (each / (2 ** (gradient - 1) * 255 * block) for each in slopes(image, gradient, border))
    xx, yy, xy = (correlated(each, np.ones((block, block)), border, 0) for each in (across**2, down**2, across * down))
    scores = xx * yy - xy * xy - 0.04 * (xx + yy) ** 2
    if size == "noisy photo" and border is BorderMode.REPLICATE:
        opencv = cv2.cornerHarris(image, block, gradient, 0.04, borderType=cv2.BORDER_REPLICATE)
        np.testing.assert_allclose(scores, opencv, atol=1e-5 * scores.max())
    scores = peaks(scores * (scores > 1e-5))
    want = []
    for y, x in sorted(np.argwhere(scores).tolist(), key=lambda place: -scores[tuple(place)]):
        if all(np.hypot(x - i, y - j) >= 5 for i, j in want):
            want.append((x, y))

    corners = gcrt.GCKeyPointArray(500)
    call(gcrt.GCHarrisCorners, [image], 1e-5, 5, 0.04, gradient, block, corners, border, FILL).run()
    assert [(point.x, point.y) for point in corners] == want
    np.testing.assert_allclose(corners.numpy()["strength"], [scores[y, x] for x, y in want], rtol=1e-4)


def test_harris_cuts_no_candidate_off():
    image = picture((260, 260))
    scores = cv2.cornerHarris(image, 3, 3, 0.04, borderType=cv2.BORDER_REPLICATE)
    corners = gcrt.GCKeyPointArray(10)
    call(gcrt.GCHarrisCorners, [image], 1e-3, 0, 0.04, 3, 3, corners, BorderMode.REPLICATE)
    assert corners.num_found() == np.count_nonzero(peaks(scores * (scores > 1e-3))) > 2048
    assert corners.overflow() and corners.at(0).strength == pytest.approx(scores.max(), rel=1e-4)


def pyramid_of(image, levels):
    pyramid = gcrt.GCPyramid()
    pyramid.init(gcrt.PyramidInfo(levels, 0.5, image.shape[1], image.shape[0], gcrt.Format.U8))
    for level in pyramid.tensors():
        level.write(image)
        image = cv2.pyrDown(image)
    return pyramid


def follow(old, new, points, termination=Termination.TERM_CRITERIA_BOTH, estimates=None, window=15, levels=3):
    results = gcrt.GCKeyPointArray(points.max_num_values() + 3)
    pyramids = pyramid_of(old, levels), pyramid_of(new, levels)
    settings = termination, 1e-4, 30, window, estimates is not None, BorderMode.REPLICATE
    call(gcrt.GCOpticalFlow, *pyramids, points, estimates, results, *settings)
    return results.numpy()


@pytest.mark.parametrize("termination", Termination)
def test_optical_flow_is_opencvs(termination):
    old = cv2.cvtColor(astronaut()[:301, 90:391], cv2.COLOR_RGB2GRAY)
    new = cv2.warpAffine(old, cv2.getRotationMatrix2D((60, 300), 1.3, 1), old.shape)
    start = 60 + cv2.goodFeaturesToTrack(old[60:-60, 60:-60], 25, 0.05, 9)[:, 0] + np.float32(0.25)
    criteria = (3, 30, 0 if termination is Termination.TERM_CRITERIA_ITERATIONS else 0.01)
    want, status, _ = cv2.calcOpticalFlowPyrLK(old, new, start, None, winSize=(15, 15), maxLevel=2, criteria=criteria)
    points = gcrt.GCKeyPointArray(32)
    points.write(start)
    got = follow(old, new, points, termination)
    assert status.all() and got["tracking_status"].all()
    np.testing.assert_allclose(np.c_[got["x"], got["y"]], want, atol=0.002)


def test_optical_flow_loses_points_and_takes_estimates():
    old = picture("photo")
    old[100:, 100:] = 9
    points, estimates = gcrt.GCKeyPointArray(4), gcrt.GCKeyPointArray(4)
    start = [(60, 45, 1), (60, 45, 0), (2, 45, 1), (130, 125, 1)]  # good, lost before, at the edge, in a flat area
    points.write([gcrt.KeyPoint(x, y, strength=5, tracking_status=status) for x, y, status in start])
    estimates.write([(x + 39, y) for x, y, _ in start])
    got = follow(old, np.roll(old, 40, 1), points, estimates=estimates, levels=1)
    assert got["tracking_status"].tolist() == [1, 0, 0, 0]
    assert got[0].tolist()[:3] == pytest.approx((100, 45, 5), abs=0.01)
    assert not follow(picture((1, 1)), picture((1, 1)), points, window=5)["tracking_status"].any()


def hog_blocks(image, info, border):
    across, down = slopes(image, 1, border)
    angle = np.degrees(np.arctan2(down, across)).round(9)
    is_signed = info.phase_type is PhaseType.SIGNED
    phase = np.floor(angle * 128 / 180 + 0.5) % 256 if is_signed else np.floor(angle + 180 * (angle < 0))
    first, share = np.divmod(phase * info.num_bins / (255 if is_signed else 180) + 0.5, 1)
    one_hot = np.eye(info.num_bins)
    votes = sum(one_hot[np.int64(first + k) % info.num_bins] * w[..., None] for k, w in enumerate((1 - share, share)))
    votes *= np.floor(np.hypot(across, down) + 0.5)[..., None]

    (cell_x, cell_y), (block_x, block_y), (step_x, step_y) = info.cell_size, info.block_size, info.block_stride
    pixels = np.lib.stride_tricks.sliding_window_view(votes, (block_y, block_x, info.num_bins))[::step_y, ::step_x, 0]
    cells = pixels.reshape(*pixels.shape[:2], -1, cell_y, block_x // cell_x, cell_x, info.num_bins).sum((3, 5))
    blocks = cells.reshape(*cells.shape[:2], -1)
    power = 1 if info.normalization_type is HOGNormType.L1_NORM else 2
    blocks = blocks / (np.sqrt((blocks**power).sum(2, keepdims=True)) + 0.1 * blocks.shape[2])
    if info.normalization_type is HOGNormType.L2HYS_NORM:
        blocks = np.minimum(blocks, info.l2_hyst_threshold)
        blocks /= np.linalg.norm(blocks, axis=2, keepdims=True) + 0.001
    return blocks


@each_border
@pytest.mark.parametrize(
    ("size", "info"),
    [
        ("photo", gcrt.HOGInfo((8, 8), (16, 16), (64, 128), (8, 8), 9)),
        ((11, 13), gcrt.HOGInfo((2, 3), (6, 3), (6, 3), (4, 3), 5, HOGNormType.L1_NORM, 0, PhaseType.SIGNED)),
        ((1, 1), gcrt.HOGInfo(1, 1, 1, 1, 2, HOGNormType.L2_NORM)),
    ],
)
def test_hog_descriptor(size, info, border):
    image, hog, output = picture(size), gcrt.GCHOG(), GCTensor()
    hog.init(info)
    output.allocator().init(gcrt.TensorInfo(info, image.shape[1], image.shape[0]))
    got = apply(gcrt.GCHOGDescriptor, image, hog, border, FILL, output=output)
    np.testing.assert_allclose(got, hog_blocks(image, info, border), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("rows", [3, 8])
def test_hog_detector_appends_every_window(rows):
    random, hog, found = np.random.default_rng(3), gcrt.GCHOG(), gcrt.GCDetectionWindowArray(40)
    info = gcrt.HOGInfo(4, 8, (12, 16), 4, 3)
    blocks, weights = random.random((rows, 9, 12), np.float32), random.standard_normal(info.descriptor_size())
    hog.init(info, weights)
    views = np.lib.stride_tricks.sliding_window_view(blocks, (3, 2, 12))[:, ::2, 0]
    scores = views.reshape(*views.shape[:2], -1) @ weights[:-1] + weights[-1]
    threshold = np.median(scores)
    call(gcrt.GCHOGDetector, [blocks], hog, found, (8, 4), threshold, 7).run()
    want = [(8 * x, 4 * y, 12, 16, 7, scores[y, x]) for y, x in np.argwhere(scores > threshold)]
    np.testing.assert_allclose(list(found), 2 * want, atol=1e-5)


def test_bad_arguments():
    with pytest.raises(InvalidArgumentError, match="the upper comes first"):
        apply(gcrt.GCCannyEdge, picture((7, 2)), 50, 150, 3, 1, BorderMode.REPLICATE)
    with pytest.raises(InvalidArgumentError, match="make it grey"):
        apply(gcrt.GCCannyEdge, picture((7, 2), 3), 150, 50, 3, 1, BorderMode.REPLICATE)
    with pytest.raises(InvalidArgumentError, match="give 1 to 255"):
        fast(picture((7, 2)), 0, True, BorderMode.UNDEFINED)
    with pytest.raises(InvalidArgumentError, match="whole cells"):
        gcrt.HOGInfo(8, 12, 64, 8, 9)


def test_harris_takes_frames_with_few_and_with_many_candidates():
    frames = [np.zeros((200, 200), np.uint8), picture((200, 200))]
    image, corners, fresh = GCTensor.from_numpy(frames[0]), gcrt.GCKeyPointArray(10), gcrt.GCKeyPointArray(10)
    harris = call(gcrt.GCHarrisCorners, image, 0, 1, 0.04, 3, 3, corners, BorderMode.REPLICATE)
    assert len(corners) == 0
    image.write(frames[1])
    with pytest.raises(InvalidArgumentError, match="corners"):  # a refused configure leaves the last one in force
        harris.configure(image, 0, 1, 0.04, 3, 3, None, BorderMode.REPLICATE)
    harris.run()
    call(gcrt.GCHarrisCorners, image, 0, 1, 0.04, 3, 3, fresh, BorderMode.REPLICATE)
    assert corners.num_found() == fresh.num_found() > 1024
    assert corners.at(0) == fresh.at(0)


def test_an_array_takes_records_by_their_fields():
    regions, copy, points = gcrt.ROIArray(2), gcrt.Array(2), gcrt.KeyPointArray(2)
    regions.write([gcrt.ROI(1, 2, 3, 4, 5)])
    copy.write(regions.numpy())
    points.write(regions.numpy()[["y", "x"]])
    assert list(copy) == [gcrt.ROI(1, 2, 3, 4, 5)]
    assert list(points) == [gcrt.KeyPoint(1, 2, tracking_status=1)]
    for wrong in (5, [[1, 2, 3]], regions.numpy()[["width", "height"]]):
        with pytest.raises(InvalidArgumentError, match="KeyPoint"):
            points.write(wrong)
