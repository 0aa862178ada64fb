a: '3'
b: 'x'
c: 'on'
