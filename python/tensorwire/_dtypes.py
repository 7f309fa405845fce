"""The dtypes that one framework alone has. They are known without it, so any reader lists them."""

from tensorwire._native import define_dtype

_ML_DTYPES = (
    "float8_e3m4 float8_e4m3 float6_e2m3fn float6_e3m2fn float4_e2m1fn int2 uint2 int1 uint1"
)
OF_ML_DTYPES = {name: f"ml_dtypes.{name}" for name in _ML_DTYPES.split()}

for _name in OF_ML_DTYPES.values():
    define_dtype(_name, 1)
for _name in [f"{sign}int{bits}" for sign in ("", "u") for bits in (1, 2, 3, 5, 6, 7)]:
    define_dtype(f"torch.{_name}", 1)
for _name in ("bits1x8", "bits2x4", "bits4x2", "bits8", "bits16"):
    define_dtype(f"torch.{_name}", 2 if _name == "bits16" else 1)
