"""An application for onnxruntime and LiteRT. Neither is installed, so it works only under `gcrt launch`."""

import sys
from pathlib import Path

import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from recordings import check_outputs, recorded_input

onnx_model, tflite_model = map(Path, sys.argv[1:])

session = onnxruntime.InferenceSession(str(onnx_model))
outputs = session.run(None, {session.get_inputs()[0].name: recorded_input(onnx_model)})
check_outputs(onnx_model, outputs, "the stand-in for onnxruntime")

interpreter = Interpreter(str(tflite_model))
interpreter.allocate_tensors()
interpreter.set_tensor(interpreter.get_input_details()[0]["index"], recorded_input(tflite_model))
interpreter.invoke()
outputs = [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]
check_outputs(tflite_model, outputs, "the stand-in for LiteRT")
