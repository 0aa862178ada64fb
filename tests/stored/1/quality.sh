echo "#%# RamParIls #%# OK, 0.1, $((9 - $4))"
