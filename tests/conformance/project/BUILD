load("@rules_cuda//cuda:defs.bzl", "record_archs")

record_archs(name = "kernel")
