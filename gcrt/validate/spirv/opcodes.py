"""The names of the SPIR-V instructions and built-in variables that the validator knows, by number."""

from enum import IntEnum

DEVICE, WORK_GROUP, SUBGROUP, QUEUE_FAMILY = 1, 2, 3, 5  # SPIR-V's scopes


class BuiltIn(IntEnum):
    """The built-in variables of a compute shader, with SPIR-V's numbers."""

    NUM_WORK_GROUPS = 24
    WORK_GROUP_SIZE = 25
    WORK_GROUP_ID = 26
    LOCAL_INVOCATION_ID = 27
    GLOBAL_INVOCATION_ID = 28
    LOCAL_INVOCATION_INDEX = 29
    SUBGROUP_SIZE = 36
    NUM_SUBGROUPS = 38
    SUBGROUP_ID = 40
    SUBGROUP_INVOCATION_ID = 41
    SUBGROUP_EQ_MASK = 4416
    SUBGROUP_GE_MASK = 4417
    SUBGROUP_GT_MASK = 4418
    SUBGROUP_LE_MASK = 4419
    SUBGROUP_LT_MASK = 4420


def _numbered(runs: dict[int, str]) -> dict[int, str]:
    """Returns the names by number. Each run of names counts up from its key."""
    return {first + i: name for first, names in runs.items() for i, name in enumerate(names.split())}


# The specification has GroupNonUniform in front of these
_SUBGROUP_OPERATIONS = (
    "Elect All Any AllEqual Broadcast BroadcastFirst Ballot InverseBallot BallotBitExtract BallotBitCount "
    "BallotFindLSB BallotFindMSB Shuffle ShuffleXor ShuffleUp ShuffleDown IAdd FAdd IMul FMul SMin UMin FMin "
    "SMax UMax FMax BitwiseAnd BitwiseOr BitwiseXor LogicalAnd LogicalOr LogicalXor QuadBroadcast QuadSwap"
)

CORE = _numbered(
    {
        0: "Nop Undef SourceContinued Source SourceExtension Name MemberName String Line",
        10: "Extension ExtInstImport ExtInst",
        14: "MemoryModel EntryPoint ExecutionMode Capability",
        19: "TypeVoid TypeBool TypeInt TypeFloat TypeVector TypeMatrix TypeImage TypeSampler TypeSampledImage "
        "TypeArray TypeRuntimeArray TypeStruct",
        32: "TypePointer TypeFunction",
        39: "TypeForwardPointer",
        41: "ConstantTrue ConstantFalse Constant ConstantComposite ConstantSampler ConstantNull",
        48: "SpecConstantTrue SpecConstantFalse SpecConstant SpecConstantComposite SpecConstantOp",
        54: "Function FunctionParameter FunctionEnd FunctionCall",
        59: "Variable ImageTexelPointer Load Store",
        65: "AccessChain AccessChain PtrAccessChain ArrayLength",
        70: "PtrAccessChain Decorate MemberDecorate",
        77: "VectorExtractDynamic VectorInsertDynamic",
        79: "VectorShuffle CompositeConstruct CompositeExtract CompositeInsert CopyObject Transpose",
        86: "SampledImage",
        87: "ImageSampleImplicitLod ImageSampleExplicitLod ImageSampleDrefImplicitLod ImageSampleDrefExplicitLod "
        "ImageSampleProjImplicitLod ImageSampleProjExplicitLod ImageSampleProjDrefImplicitLod "
        "ImageSampleProjDrefExplicitLod ImageFetch ImageGather ImageDrefGather ImageRead ImageWrite Image",
        103: "ImageQuerySizeLod ImageQuerySize ImageQueryLod ImageQueryLevels ImageQuerySamples",
        109: "ConvertFToU ConvertFToS ConvertSToF ConvertUToF UConvert SConvert FConvert QuantizeToF16",
        117: "UConvert",  # ConvertPtrToU
        120: "UConvert",  # ConvertUToPtr
        124: "Bitcast",
        126: "SNegate FNegate IAdd FAdd ISub FSub IMul FMul UDiv SDiv FDiv UMod SRem SMod FRem FMod VectorTimesScalar "
        "MatrixTimesScalar VectorTimesMatrix MatrixTimesVector MatrixTimesMatrix OuterProduct Dot IAddCarry "
        "ISubBorrow UMulExtended SMulExtended",
        154: "Any All IsNan IsInf",
        164: "LogicalEqual LogicalNotEqual LogicalOr LogicalAnd LogicalNot Select IEqual INotEqual UGreaterThan "
        "SGreaterThan UGreaterThanEqual SGreaterThanEqual ULessThan SLessThan ULessThanEqual SLessThanEqual FOrdEqual "
        "FUnordEqual FOrdNotEqual FUnordNotEqual FOrdLessThan FUnordLessThan FOrdGreaterThan FUnordGreaterThan "
        "FOrdLessThanEqual FUnordLessThanEqual FOrdGreaterThanEqual",
        194: "ShiftRightLogical ShiftRightArithmetic ShiftLeftLogical BitwiseOr BitwiseXor BitwiseAnd Not "
        "BitFieldInsert BitFieldSExtract BitFieldUExtract BitReverse BitCount",
        224: "ControlBarrier MemoryBarrier",
        227: "AtomicLoad AtomicStore",
        229: "AtomicExchange AtomicCompareExchange",
        234: "AtomicIAdd AtomicISub AtomicSMin AtomicUMin AtomicSMax AtomicUMax AtomicAnd AtomicOr AtomicXor",
        245: "Phi LoopMerge SelectionMerge Label Branch BranchConditional Switch",
        253: "Return ReturnValue Unreachable",
        317: "NoLine",
        330: "ModuleProcessed ExecutionModeId DecorateId",
        333: " ".join(f"Subgroup{name}" for name in _SUBGROUP_OPERATIONS.split()),
        400: "CopyObject",  # CopyLogical
        5614: "AtomicFMin AtomicFMax",
        5632: "DecorateString MemberDecorateString",
        6035: "AtomicFAdd",
    }
)

# The instruction set GLSL.std.450, reached through ExtInst.
EXTENDED = _numbered(
    {
        1: "Round RoundEven Trunc FAbs SAbs FSign SSign Floor Ceil Fract Radians Degrees Sin Cos Tan Asin Acos Atan "
        "Sinh Cosh Tanh Asinh Acosh Atanh Atan2 Pow Exp Log Exp2 Log2 Sqrt InverseSqrt Determinant MatrixInverse Modf "
        "ModfStruct FMin UMin SMin FMax UMax SMax FClamp UClamp SClamp FMix IMix Step SmoothStep Fma Frexp "
        "FrexpStruct Ldexp PackSnorm4x8 PackUnorm4x8 PackSnorm2x16 PackUnorm2x16 PackHalf2x16 PackDouble2x32 "
        "UnpackSnorm2x16 UnpackUnorm2x16 UnpackHalf2x16 UnpackSnorm4x8 UnpackUnorm4x8 UnpackDouble2x32 Length "
        "Distance Cross Normalize FaceForward Reflect Refract FindILsb FindSMsb FindUMsb",
        79: "FMin FMax FClamp",  # with NaN defined
    }
)

TERMINATORS = {"Branch", "BranchConditional", "Switch", "Return", "ReturnValue", "Unreachable"}
WITHOUT_RESULT = TERMINATORS | {"Store", "AtomicStore", "ImageWrite", "ControlBarrier", "MemoryBarrier", "LoopMerge"}

# What the checked run lacks, as authors know it, with its opcodes
_FEATURES = {
    "ray queries (GL_EXT_ray_query)": [4447, *range(4472, 4480), 5340, 5341, *range(6016, 6033)],
    "cooperative matrices (GL_KHR_cooperative_matrix)": range(4456, 4461),
    "cooperative matrices (GL_NV_cooperative_matrix)": [5293, *range(5358, 5363), *range(5366, 5380), 5382, 5384, 5390],
    "cooperative vectors (GL_NV_cooperative_vector)": [*range(5288, 5293), 5302, 5303],
    "bindless textures (GL_NV_bindless_texture)": range(5391, 5398),
    "shader clocks (GL_ARB_shader_clock, GL_EXT_shader_realtime_clock)": [5056],
    "integer dot products (GL_EXT_integer_dot_product)": range(4450, 4456),
    "sparse textures (GL_ARB_sparse_texture2)": [*range(305, 317), 320],
    "derivatives (GL_NV_compute_shader_derivatives)": range(207, 216),
    "ballots of GL_ARB_shader_ballot": [4421, 4422, 4432],
    "votes of GL_ARB_shader_group_vote": range(4428, 4431),
    "subgroup rotation (GL_KHR_shader_subgroup_rotate)": [4431],
    "partitioned subgroups (GL_NV_shader_subgroup_partitioned)": [5296],
    "quad votes (GL_EXT_shader_quad_control)": [5110, 5111],
    "group operations of GL_AMD_shader_ballot": [*range(261, 272), *range(5000, 5008)],
    "texture footprints (GL_NV_shader_texture_footprint)": [5283],
    "assumptions (GL_EXT_expect_assume)": [5630, 5631],
    "copies of memory (OpCopyMemory)": [63, 64],
}
_DESCRIPTIONS = {
    **{f"opcode {number}": feature for feature, numbers in _FEATURES.items() for number in numbers},
    "ImageQueryLod": "textureQueryLod",
    "AddressOf": "the address of a part of a buffer",
}


def describe(name: str) -> str:
    """Returns the feature that an instruction belongs to, as a phrase that can follow "cannot interpret"."""
    if name.startswith("set "):
        return f"the functions of the extension {name.removeprefix('set ')}"
    return _DESCRIPTIONS.get(name) or f"an extension that it does not know (SPIR-V {name})"
