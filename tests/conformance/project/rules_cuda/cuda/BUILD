load(":defs.bzl", "archs_flag")

archs_flag(name = "archs", build_setting_default = "", visibility = ["//visibility:public"])
