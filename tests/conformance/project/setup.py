from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="kernel",
    py_modules=[],
    ext_modules=[CUDAExtension("kernel", ["kernel.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
