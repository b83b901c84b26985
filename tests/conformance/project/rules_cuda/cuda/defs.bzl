"""A string flag, and a rule that writes its value to a file."""

Archs = provider(fields = ["value"])

archs_flag = rule(
    implementation = lambda ctx: Archs(value = ctx.build_setting_value),
    build_setting = config.string(flag = True),
)

def _record(ctx):
    out = ctx.actions.declare_file("archs.txt")
    ctx.actions.write(out, ctx.attr._archs[Archs].value)
    return DefaultInfo(files = depset([out]))

record_archs = rule(implementation = _record, attrs = {"_archs": attr.label(default = "//cuda:archs")})
