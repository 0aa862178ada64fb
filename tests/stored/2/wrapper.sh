echo "#%# RamParIls #%# SAT, 0.$((9 - $4)), 0"
