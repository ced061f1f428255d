// Two residual layers, for any number of rows.
!rows = tensor<?x32xf32>
!wide = tensor<?x64xf32>
!up = tensor<32x64xf32>
!down = tensor<64x32xf32>

func.func private @layer(%x: !rows, %up: !up, %down: !down) -> !rows {
  %normal = mini.normalize %x : (!rows) -> !rows
  %hidden = mini.dense %normal, %up {relu} : (!rows, !up) -> !wide
  %change = mini.dense %hidden, %down : (!wide, !down) -> !rows
  %y = mini.add %x, %change : (!rows, !rows) -> !rows
  return %y : !rows
}

func.func @main(%x: !rows,
                %up0: !up {baton.param = "up0"}, %down0: !down {baton.param = "down0"},
                %up1: !up {baton.param = "up1"}, %down1: !down {baton.param = "down1"}) -> !rows {
  %y = call @layer(%x, %up0, %down0) : (!rows, !up, !down) -> !rows
  %z = call @layer(%y, %up1, %down1) : (!rows, !up, !down) -> !rows
  return %z : !rows
}
