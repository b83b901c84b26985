cmake_minimum_required(VERSION 3.25)
project(kernel CUDA)
add_library(kernel STATIC kernel.cu)
