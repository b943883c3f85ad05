"""Find the edges in a photo with a kernel of one's own, sobel.comp.

python examples/sobel/sobel.py examples/cat.jpg edges.png
"""

from pathlib import Path

import click
import numpy as np
from PIL import Image

import gcrt

LUMA = np.float32([0.299, 0.587, 0.114])  # the shares of red, green and blue in a grey


class Sobel(gcrt.IGCSimpleFunction):
    """A function that writes the size of each pixel's gradient, times `gain`."""

    def configure(self, image: gcrt.GCTensor, edges: gcrt.GCTensor, gain: float = 1.0) -> None:
        if image.dtype != np.float32:
            raise gcrt.InvalidArgumentError(f"the image is {image.dtype}; convert it to float32")
        edges.allocator().init(gcrt.TensorInfo(image.shape, 1, gcrt.DataType.F32))
        library = gcrt.GCKernelLibrary.get()
        library.add_shader_path(Path(__file__).parent)
        kernel = library.create_kernel("sobel")
        kernel.set_uniform("gain", gain)
        self.configure_kernel(kernel, {"image": image}, {"edges": edges}, border_size=1)


@click.command(help=__doc__)
@click.argument("photo", type=click.Path(exists=True, dir_okay=False))
@click.argument("result", metavar="EDGES.png", type=click.Path(dir_okay=False))
def main(photo: str, result: str) -> None:
    if Path(result).exists() and Path(result).samefile(photo):
        raise click.UsageError(f"{result} is the photo itself; choose another name for the edges")
    try:
        grey = gcrt.read_photo(photo) @ LUMA / 255
        edges, sobel = gcrt.GCTensor(), Sobel()
        sobel.configure(gcrt.GCTensor.from_numpy(grey), edges, gain=0.5)
        sobel.run()
        pixels = np.rint(255 * edges.numpy().clip(0, 1)).astype(np.uint8)
        Image.fromarray(pixels).save(result, "PNG")
    except (gcrt.GCError, OSError) as error:
        raise click.UsageError(str(error)) from None


if __name__ == "__main__":
    main()
